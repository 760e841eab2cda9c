"""Lets `python -m covmodel` run the command line."""

from covmodel.cli import main

if __name__ == "__main__":
    main()
