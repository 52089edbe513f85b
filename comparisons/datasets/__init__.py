"""Tables that come with the package: market tasks and simulators."""
