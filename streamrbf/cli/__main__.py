"""`python -m streamrbf.cli` is the `streamrbf` command."""

from streamrbf.cli.app import main

if __name__ == "__main__":
    main()
