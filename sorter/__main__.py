from sorter.cli.main import main

main()
