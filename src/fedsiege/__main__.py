from fedsiege.cli import main

main()
