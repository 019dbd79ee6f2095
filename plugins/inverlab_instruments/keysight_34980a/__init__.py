"""The Keysight 34980A switch mainframe."""
