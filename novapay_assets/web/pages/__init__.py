"""The pages and their actions. Each module has one subject's queries, forms and handlers."""

from novapay_assets.web.pages import (
    case,
    close,
    files,
    lists,
    login,
    overview,
    payouts,
    quarantine,
    queue,
    risk,
    uploads,
    verdicts,
)
from novapay_assets.web.routing import Endpoint

_MODULES = (login, overview, queue, case, verdicts, risk, lists, quarantine, files, uploads, payouts, close)
ENDPOINTS = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Endpoint)]
