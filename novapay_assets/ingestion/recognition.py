"""Which provider's layout a file has, going by the names of its fields."""

from collections.abc import Collection

from novapay_assets.file_settings import built_in_layouts
from novapay_assets.ingestion.columns import field_named, lacking, place
from novapay_assets.ingestion.source import Source


def recognised(names: Collection[str], source: Source) -> Source | None:
    """The source under the first layout whose columns the file has. The user's own come first."""
    if source.kind != "transactions" or source.settings.columns or source.provider_layout:
        return None
    layouts = dict(source.own_layouts)
    # A file that has our own columns is read by them, whatever a provider's export left beside them.
    if lacking(place(names, source), source):
        layouts |= {name: each for name, each in built_in_layouts().items() if name not in layouts}
    for name, layout in layouts.items():
        mapping = place(names, laid_out := source.under(name))
        has_all = set(layout.columns) <= {*mapping.fields, *layout.optional} and not lacking(
            mapping, laid_out
        )
        if has_all and all(field_named(field, names) for field in layout.known_by):
            return laid_out
    return None
