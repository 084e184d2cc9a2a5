from mmmem.cli.main import main

main()
