"""Fetch a contest's notebooks and run them."""

import nbformat


def fetch(site, name, **headers):
    answer = site.visitor.get(f"/start/{name}.ipynb", headers=headers).raise_for_status()
    notebook = nbformat.reads(answer.text, as_version=4)
    nbformat.validate(notebook)
    return notebook


def without_install(notebook):
    """The cell that runs pip would replace the code under test."""
    notebook.cells = [cell for cell in notebook.cells if not cell.source.startswith("%pip")]
    return notebook


def code_of(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def run_here(notebook):
    """Run the cells in this process, which is quicker than a kernel. Returns their variables."""
    variables = {}
    for source in code_of(without_install(notebook)):
        exec(source, variables)
    return variables
