"""Logging in and out, and creating the first user."""

import re
import secrets

from starlette.responses import Response
from wtforms import Form, PasswordField, StringField
from wtforms.validators import DataRequired, EqualTo, InputRequired, Length, Regexp

from novapay_assets.web import ROLES, users
from novapay_assets.web.forms import tidy
from novapay_assets.web.routing import ANY_USER, PUBLIC, action, page
from novapay_assets.web.throttle import TooManyFailures
from novapay_assets.web.users import User
from novapay_assets.web.visit import Visit, redirect

_OWN_NAME = {"autocomplete": "username", "autofocus": True, "autocapitalize": "none"}


class LoginForm(Form):
    name = StringField("Name", [DataRequired("Give your name.")], [tidy], render_kw=_OWN_NAME)
    password = PasswordField(
        "Password", [InputRequired("Give your password.")], render_kw={"autocomplete": "current-password"}
    )


class FirstUserForm(Form):
    name = StringField("Name", [Regexp(users.NAME, message=users.NAME_RULE)], [tidy], render_kw=_OWN_NAME)
    password = PasswordField(
        "Password",
        [Length(users.SHORTEST_PASSWORD, users.LONGEST_PASSWORD, users.PASSWORD_RULE)],
        render_kw={"autocomplete": "new-password"},
    )
    again = PasswordField(
        "The password again",
        [EqualTo("password", "The two passwords differ.")],
        render_kw={"autocomplete": "new-password"},
    )


def _log_in(visit: Visit, user: User) -> Response:
    visit.request.session.clear()
    visit.request.session.update(name=user.name, key=user.session_key)
    # Browsers take two slashes, or a slash and a backslash, for the start of another site's address.
    wanted = visit.parameter("next")
    return redirect(wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) else "/")


@page("/login", PUBLIC)
def login_page(visit: Visit) -> Response:
    return redirect("/") if visit.user else visit.render("login.html", form=LoginForm(), is_first=False)


@action("/login", PUBLIC)
def login(visit: Visit) -> Response:
    form, site, client, status = LoginForm(visit.form), visit.site, visit.request.client, 400
    if form.validate():
        name, password = form.name.data, form.password.data
        try:
            user = site.throttle.attempt(
                name, client.host if client else "", lambda: site.users.authenticate(name, password)
            )
        except TooManyFailures:
            status, form.password.errors = 429, ["Too many logins have failed. Try again in five minutes."]
        else:
            if user:
                return _log_in(visit, user)
            status, form.password.errors = 401, ["The name or the password is wrong."]
    return visit.render("login.html", status, form=form, is_first=False)


@action("/logout", ANY_USER)
def logout(visit: Visit) -> Response:
    # A copy of the cookie would otherwise stay valid.
    visit.site.users.end_sessions(visit.name)
    visit.request.session.clear()
    return redirect("/login")


def _may_set_up(visit: Visit) -> bool:
    token, given = visit.site.setup_token, visit.parameter("token")
    return bool(
        token and secrets.compare_digest(token.encode(), given.encode()) and not visit.site.users.all()
    )


def _link_is_spent(visit: Visit) -> Response:
    return visit.refuse(403, "This link is not valid", "It creates the first user, and works only once.")


@page("/setup", PUBLIC)
def setup_page(visit: Visit) -> Response:
    if not _may_set_up(visit):
        return _link_is_spent(visit)
    return visit.render("login.html", form=FirstUserForm(), is_first=True)


@action("/setup", PUBLIC)
def setup(visit: Visit) -> Response:
    form = FirstUserForm(visit.form)
    with visit.site.activity.acting:
        if not _may_set_up(visit):
            return _link_is_spent(visit)
        if not form.validate():
            return visit.render("login.html", 400, form=form, is_first=True)
        user = visit.site.users.add(form.name.data, form.password.data, ROLES)
        visit.site.setup_token = None
    return _log_in(visit, user)
