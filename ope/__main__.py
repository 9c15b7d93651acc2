from ope.cli import main

main()
