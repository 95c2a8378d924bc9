from eventcut.cli import main

main()
