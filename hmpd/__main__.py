from hmpd.cli.main import main

raise SystemExit(main())
