from cytovi_workflow.pipeline.cli import main

main()
