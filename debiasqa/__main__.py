"""`python -m debiasqa`, which is also how launchers start it on many devices."""

from debiasqa._cli import main

if __name__ == "__main__":
    main(prog_name="debiasqa")
