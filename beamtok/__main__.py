"""`python -m beamtok` is the command."""

from beamtok.cli.main import main

main()
