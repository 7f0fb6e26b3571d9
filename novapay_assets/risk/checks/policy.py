"""The check that policy.toml can be used."""

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.risk.policy.loading import load_policy


@check(
    step="risk_scores",
    hourly=True,
    remedy="Fix it, and try it with `novapay policy check FILE`.",
)
def policy_valid(context: CheckContext) -> Finding:
    """policy.toml is valid. While it is not, scoring continues under the last valid policy."""
    policy = load_policy(context.home, context.commit_log.last)
    if not policy.error:
        return Finding(True, f"policy {policy.version} is in force")
    return Finding(
        passed=False,
        summary=f"the policy is invalid; scoring goes on under the last good one, {policy.version}",
        severity="error",
        offenders=[policy.error],
    )
