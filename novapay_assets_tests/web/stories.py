"""The files of the web app's tests. Every figure that a test expects follows from these lines."""

POLICY = """
review = 40
alert = 70
[signals.large]
about = "The amount is 1,000 euros or more."
when = "amount_eur >= 1000"
points = 80
[signals.blocked]
when = "on_list('blocked', device)"
points = 40
"""
MARKUP = "<img src=x onerror=alert(1)>"
PAYMENTS = f"""\
transaction_id,amount,currency,transaction_date,merchant_name,customer_id,device_id,type,payout_id
a1,3000,EUR,2025-03-14T10:00:00Z,{MARKUP},alice,d-1,payment,
b1,2000,EUR,2025-03-14T11:00:00Z,=1+2,bob/..?x=1,d-2,payment,
c1,1000,EUR,2025-03-14T12:00:00Z,,carol,d-3,payment,
m1,20,EUR,2025-03-13T12:00:00Z,Shop,mallory,d-1,payment,
e1,40,EURO,2025-03-14T12:00:00Z,{MARKUP},erin,d-4,payment,
n1,,EUR,2025-03-14T12:00:00Z,Shop,nick,d-5,payment,
po_1,500,EUR,2025-03-17T12:00:00Z,,,,payout,po_1
"""
# The bank kept 5 euros of the payout.
STATEMENT = """account,booking_date,amount,currency,text
Main,2025-03-18,495.00,EUR,SHOP po_1
Main,2025-03-19,-900.00,EUR,Rent
"""


def book(site):
    """Books 5,020 euros of sales and a payout, holds c1, e1 and n1, and opens the cases of a1, b1 and c1."""
    site.configure(policy=POLICY)
    site.run({"transactions/shop/march.csv": PAYMENTS})
