site_name: kion-kit
site_description: Turn an interaction log into a recommender competition.
strict: true
hooks:
  - docs/hooks.py
exclude_docs: |
  *.py
  __pycache__/
watch:
  - README.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site loads nothing from other hosts.
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
extra_css:
  - style.css

plugins:
  - search:
      lang: [en, ru]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      # Anchors keep Cyrillic letters, as they do on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

nav:
  - Home: index.md
  - Guides:
      - guides/organiser.md
      - guides/course.md
      - guides/participant.md
      - guides/participant.ru.md
  - How-to:
      - how-to/install.md
      - how-to/notebooks.md
      - how-to/own-models.md
      - how-to/admin.md
      - how-to/roster-and-grades.md
      - how-to/deployment.md
      - how-to/real-logs.md
      - how-to/contests.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - Data:
          - reference/logs.md
          - reference/splitting.md
          - reference/competition-folder.md
          - reference/data-report.md
          - reference/simulator.md
      - reference/submissions.md
      - reference/scoring.md
      - Models:
          - reference/models.md
          - reference/baselines.md
          - reference/blend.md
          - reference/neural-models.md
          - reference/study-models.md
      - Server:
          - reference/server.md
          - reference/site.md
          - reference/api.md
  - About:
      - quality.md
      - performance.md
      - architecture.md
