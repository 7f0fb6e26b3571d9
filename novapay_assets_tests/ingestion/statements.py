"""Builds camt.053 bank statements for tests."""


def balance(kind, amount, side="CRDT"):
    return (
        f'<Bal><Tp><CdOrPrtry><Cd>{kind}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{amount}</Amt>'
        f"<CdtDbtInd>{side}</CdtDbtInd><Dt><Dt>2025-03-14</Dt></Dt></Bal>"
    )


def entry(amount, side="CRDT", status="BOOK", day="<Dt>2025-03-14</Dt>", details=""):
    return (
        f'<Ntry><Amt Ccy="EUR">{amount}</Amt><CdtDbtInd>{side}</CdtDbtInd><Sts>{status}</Sts>'
        f"<BookgDt>{day}</BookgDt><ValDt><Dt>2025-03-17</Dt></ValDt>{details}</Ntry>"
    )


def camt(*statements, version=2):
    account = "<Acct><Id><IBAN>FR76 0001</IBAN></Id></Acct>"
    return (
        f'<?xml version="1.0"?>\n<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.0{version}">'
        + "<BkToCstmrStmt>"
        + "".join(f"\n<Stmt>{account}{each}</Stmt>" for each in statements)
        + "</BkToCstmrStmt></Document>"
    )
