from distcrawl.cli.main import main

main()
