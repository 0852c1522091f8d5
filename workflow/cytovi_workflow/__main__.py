from cytovi_workflow.cli import main

main()
