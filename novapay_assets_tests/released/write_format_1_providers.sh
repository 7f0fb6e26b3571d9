#!/usr/bin/env bash
# Writes format-1-providers.tar.gz. NOVAPAY must be the command of commit 0743471.
# The settings are those of that release's manual, which books sales and refunds and holds other rows.
set -euo pipefail
archive="$(realpath "$(dirname "$0")")/format-1-providers.tar.gz"
export NOVAPAY_HOME="$(mktemp -d)/home"
feeds="$NOVAPAY_HOME/landing/transactions"

"$NOVAPAY" init
mkdir "$feeds"/{stripe,adyen,paypal}
cat >"$NOVAPAY_HOME/novapay.toml" <<'TOML'
[feeds.stripe]
records = "data"
amount_unit = "minor"
negative_is_refund = true
columns = { transaction_id = "id", transaction_date = "created", type = "reporting_category" }
values = { type = { charge = "payment" }, status = { available = "approved", pending = "approved" } }
defaults = { merchant_name = "Own shop" }

[feeds.adyen]
values = { type = { Settled = "payment", Refunded = "refund" } }

[feeds.adyen.columns]
transaction_id = "Modification Reference"
original_transaction_id = "Psp Reference"
amount = "Gross Credit (GC) + Gross Debit (GC)"
currency = "Gross Currency"
transaction_date = "Creation Date + TimeZone"
merchant_name = "Merchant Account"

[feeds.paypal]
date_format = "%m/%d/%Y"
negative_is_refund = true
columns = { amount = "Gross", transaction_date = "Date + Time + TimeZone", original_transaction_id = "Reference Txn ID" }
defaults = { merchant_name = "Own shop" }

[feeds.paypal.values]
type = { "Express Checkout Payment" = "payment", "Website Payment" = "payment", "Payment Refund" = "refund" }
status = { Completed = "approved", Denied = "declined" }
TOML
cat >"$feeds/stripe/a.json" <<'REPORT'
{"object": "list", "has_more": false, "data": [
  {"id": "txn_1", "object": "balance_transaction", "amount": 4990, "available_on": 1742169600, "created": 1741946400, "currency": "eur", "description": "Order 1041", "exchange_rate": null, "fee": 100, "fee_details": [], "net": 4890, "reporting_category": "charge", "source": "ch_1", "status": "pending", "type": "charge"},
  {"id": "txn_2", "object": "balance_transaction", "amount": -1500, "available_on": 1741950000, "created": 1741950000, "currency": "eur", "description": null, "exchange_rate": null, "fee": 0, "fee_details": [], "net": -1500, "reporting_category": "refund", "source": "re_1", "status": "available", "type": "refund"},
  {"id": "txn_3", "object": "balance_transaction", "amount": -3390, "available_on": 1742169600, "created": 1742169600, "currency": "eur", "description": null, "exchange_rate": null, "fee": 0, "fee_details": [], "net": -3390, "reporting_category": "payout", "source": "po_1", "status": "available", "type": "payout"}
]}
REPORT
cat >"$feeds/adyen/a.csv" <<'REPORT'
Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,Type,Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC),Markup (NC),Scheme Fees (NC),Interchange (NC)
Acme,AcmeShop,QK7T2M9XWD4R8N65,1041,visa,2025-03-14 11:00:00,CET,Settled,ZP3H6V2LBC9S4F71,EUR,,49.90,1,EUR,,49.52,,0.20,0.03,0.15
Acme,AcmeShop,QK7T2M9XWD4R8N65,1041,visa,2025-03-14 12:00:00,CET,Refunded,JD8W5N3RGT6K2X94,EUR,15.00,,1,EUR,15.00,,,,,
Acme,AcmeShop,,,,2025-03-17 01:00:00,CET,MerchantPayout,Batch 12,,,,,EUR,34.52,,,,,
REPORT
cat >"$feeds/paypal/a.csv" <<'REPORT'
"Date","Time","TimeZone","Name","Type","Status","Currency","Gross","Fee","Net","From Email Address","To Email Address","Transaction ID","Reference Txn ID"
"03/14/2025","03:00:00","PDT","Ada Buyer","Express Checkout Payment","Completed","EUR","49.90","-1.80","48.10","ada@example.com","shop@example.com","7HK20418TB556302M",""
"03/14/2025","04:00:00","PDT","Ada Buyer","Payment Refund","Completed","EUR","-15.00","0.00","-15.00","shop@example.com","ada@example.com","2RD93711WN048825C","7HK20418TB556302M"
"03/16/2025","17:00:00","PDT","","General Withdrawal","Completed","EUR","-33.10","0.00","-33.10","shop@example.com","","5LX66290GA317744V",""
REPORT
"$NOVAPAY" run

# Each table's first log entry records the path where it was created. No reader uses that path.
sed -i "s|file://$NOVAPAY_HOME/||" "$NOVAPAY_HOME"/{lake,warehouse}/*/_delta_log/*0000.json
tar --create --gzip --file "$archive" --directory "$NOVAPAY_HOME" --owner 0 --group 0 --numeric-owner \
  --exclude '*.lock*' --exclude scratch novapay.toml policy.toml landing lake warehouse
