"""``python -m gwtk``."""

from gwtk.cli.main import main

if __name__ == "__main__":
    main()
