"""Binary measurement formats, each through its library. A reader returns `Signal`s, which `signals` joins."""
