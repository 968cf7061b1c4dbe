from derivs.cli import main

main()
