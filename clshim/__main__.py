"""`python -m clshim`."""

from clshim.cli.main import main

raise SystemExit(main())
