from evaltrail.cli.main import main

main()
