from novapay_assets_tests.commands import run


def test_the_demo_ends_on_one_screen_with_one_thing_that_needs_attention(site):
    done = site.cli("demo", "--out", site.path / "report.html")
    lines = done.stdout.splitlines()
    assert done.returncode == 0, done.stderr
    assert len(lines) <= 24
    assert max(map(len, lines[:-1])) <= 100
    assert "novapay dev --web" in lines[-2]
    titles = [line.split("  ")[0] for line in lines if "  novapay " in line]
    assert titles[:2] + titles[3:] == [
        "The proof of the books holds",
        "A payout, followed to the bank",
        "One thing needs attention, on purpose",
    ]
    assert "open cases" in titles[2]
    assert "1 thing to look at" in (site.path / "report.html").read_text("utf-8")
    for command in (line.split("  novapay ")[1] for line in lines if "  novapay " in line):
        run(site, *command.split(), code=0)
