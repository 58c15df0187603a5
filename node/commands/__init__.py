"""The command line. Commands import heavy libraries only when they run, so that --help is quick."""
