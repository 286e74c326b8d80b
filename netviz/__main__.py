from netviz.cli.main import main

main(prog_name="netviz")
