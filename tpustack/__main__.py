from tpustack.cli.main import main

main()
