"""Binary measurement formats, each through its library."""
