from nfrspec.cli import main

main()
