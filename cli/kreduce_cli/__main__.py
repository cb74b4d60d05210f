import sys

from kreduce_cli.main import main

sys.exit(main())
