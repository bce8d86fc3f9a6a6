from kion_cli.main import run

run()
