from bdr_jax.cli.main import main

main()
