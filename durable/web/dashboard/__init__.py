"""The dashboard: pages that the server renders from the calls of `Client`.

Each module has the routes of one page, and `templates/` its markup. Every page is whole as it is
sent. `static/dashboard.js` keeps one fresh by fetching it again and patching what differs.
"""

from fastapi import APIRouter

from durable.web.dashboard import (
    approvals,
    assets,
    definitions,
    drafts,
    dry_runs,
    instance,
    interventions,
    overview,
    search,
)

router = APIRouter(include_in_schema=False)
for _page in (
    overview, search, instance, interventions, definitions, drafts, dry_runs, approvals, assets
):  # fmt: skip
    router.include_router(_page.router)
