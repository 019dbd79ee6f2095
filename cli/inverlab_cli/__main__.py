from inverlab_cli import main

main(prog_name="inverlab")
