"""`kion admin`: the organiser's actions, which also work while the server runs."""

import typer

from kion_cli.commands.admin import files, people, setup, teams

app = typer.Typer(
    help="Run a contest or a course: settings, people, corrections, results and grades.",
    no_args_is_help=True,
)

_PANELS = {
    "Setting up": (setup.new_course, setup.settings, setup.post_baseline, setup.post_baselines),
    "People": (
        *(people.invite, people.revoke_invitation, people.reissue),
        *(people.link_account, people.unlink_account, people.link, people.reset_link),
        *(people.add_assistant, people.remove_assistant),
    ),
    "Teams and entries": (
        *(teams.add_team, teams.grant, teams.extend, teams.void, teams.unvoid),
        *(teams.disqualify, teams.reinstate, teams.rescore),
    ),
    "Results and files": (
        *(setup.close, setup.reveal, files.show, files.export, files.export_code),
        *(files.prune, files.backup, files.restore),
    ),
}
app.command("open", rich_help_panel="Setting up")(setup.open_contest)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
