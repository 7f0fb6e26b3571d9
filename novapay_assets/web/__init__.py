"""The web app for analysts and controllers.

A page calls the same functions as the matching command, and an action writes the same file into landing. The
server never writes to the lake.

`server.py` runs the application that `app.py` builds from the modules in `pages/`. Each page is a function
that takes a `Visit`, and `routing.py` checks the login, the role and the form's token before it is called.
"""

ROLES = ("viewer", "analyst", "controller")
