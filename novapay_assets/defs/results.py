"""What a pass reports, as Dagster's results. A provider's words go in as text, never as Markdown."""

from typing import Any

import dagster as dg

from novapay_assets.pipeline.chain import Checked, Materialized


def _shown(figure: Any) -> Any:
    if isinstance(figure, list):
        schema = dg.TableSchema([dg.TableColumn(name) for name in (figure[0] if figure else ())])
        return dg.MetadataValue.table([dg.TableRecord(row) for row in figure], schema)
    return figure


def to_result(event: Materialized | Checked) -> dg.MaterializeResult | dg.AssetCheckResult:
    if isinstance(event, Materialized):
        metadata = {name: _shown(figure) for name, figure in event.figures.items() if figure != []}
        return dg.MaterializeResult(asset_key=event.asset, metadata=metadata)
    finding = event.finding
    failure = {
        "offenders": _shown([{"offender": each} for each in finding.offenders]),
        "next": dg.MetadataValue.text(finding.remedy),
    }
    return dg.AssetCheckResult(
        asset_key=event.asset,
        check_name=event.check,
        passed=finding.passed,
        severity=dg.AssetCheckSeverity(finding.severity.upper()),
        description=finding.summary,
        metadata={**finding.figures, **({} if finding.passed else failure)},
    )
