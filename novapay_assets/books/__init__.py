"""From records to the books: rules, routing, quarantine, decisions and the proof."""
