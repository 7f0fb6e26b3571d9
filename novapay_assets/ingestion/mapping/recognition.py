"""Which provider's layout a file has, going by the names of its fields."""

from collections.abc import Collection

from novapay_assets.file_settings import ProviderLayout, built_in_layouts
from novapay_assets.ingestion.mapping.columns import field_named, lacking, place
from novapay_assets.ingestion.reader.source import Source


def _lacks(names: Collection[str], source: Source, layout: ProviderLayout) -> list[str]:
    """The fields that the file would need to be of that layout."""
    mapping = place(names, source)
    named = (ours for ours, theirs in layout.columns.items() if theirs)
    needed = [ours for ours in named if ours not in (*mapping.fields, *layout.optional)]
    needed += [choice[0] for choice in lacking(mapping, source) if choice[0] not in needed]
    unmet = [field for field in layout.known_by if not field_named(field, names)]
    return [*(layout.columns.get(ours) or ours for ours in needed), *unmet]


def _fits(names: Collection[str], source: Source) -> list[tuple[Source, list[str]]]:
    """The source under each layout that may read the file, with what it lacks. The likeliest is first."""
    if source.kind != "transactions" or source.settings.columns or source.provider_layout:
        return []
    layouts = dict(source.own_layouts)
    # A file that has our own columns is read by them, whatever a provider's export left beside them.
    if lacking(place(names, source), source):
        layouts |= {name: each for name, each in built_in_layouts().items() if name not in layouts}

    def rank(fit: tuple[Source, list[str]]) -> tuple[int, bool, int]:
        laid_out, lacks = fit
        is_built_in = laid_out.provider_layout not in source.own_layouts
        return len(lacks), is_built_in, len(place(names, laid_out).unplaced)

    sources = {name: source.under(name) for name in layouts}
    return sorted(((each, _lacks(names, each, layouts[name])) for name, each in sources.items()), key=rank)


def recognised(names: Collection[str], source: Source) -> Source | None:
    """The source under the layout that reads most of the file's fields. The user's own come first."""
    return next((laid_out for laid_out, lacks in _fits(names, source) if not lacks), None)


def near_miss(names: Collection[str], source: Source) -> str | None:
    """Says so, if one more field would make the file a provider's report."""
    for laid_out, lacks in _fits(names, source):
        if len(lacks) == 1:
            return f'With a field "{lacks[0]}", the layout {laid_out.provider_layout} would read it as it is'
    return None
