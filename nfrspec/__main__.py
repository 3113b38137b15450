from nfrspec.cli import main

main(prog_name="nfrspec")
