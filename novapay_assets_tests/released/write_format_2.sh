#!/usr/bin/env bash
# Writes format-2.tar.gz. NOVAPAY must be the command of commit 7e8d849.
# The home has payouts, a match, a close and open cases. That release also booked an inverted dollar quote,
# a pending PayPal sale, a sale that two feeds report and a card number in a reference.
set -euo pipefail
archive="$(realpath "$(dirname "$0")")/format-2.tar.gz"
export NOVAPAY_HOME="$(mktemp -d)/home"
landing="$NOVAPAY_HOME/landing"
decide() { "$NOVAPAY" "$@" --reason test --by controller && "$NOVAPAY" run; }

"$NOVAPAY" init
mkdir "$landing"/transactions/{shop,acquirer,paypal}
printf '[signals.large]\nwhen = "amount_eur > 500"\npoints = 80\n' >"$NOVAPAY_HOME/policy.toml"
printf 'currency,rate_date,per_eur\nUSD,2025-03-13,1.25\nUSD,2025-03-14,0.8\n' >"$landing/fx/march.csv"
printf 'customer_id,country,risk_level\nana,FR,low\nbo,DE,high\n' >"$landing/customers/march.csv"
printf 'merchant_id,merchant_name\nm,Shop\n' >"$landing/merchants/march.csv"
printf 'list,value\nwatched,bo\n' >"$landing/lists/march.csv"
cat >"$landing/transactions/shop/1.csv" <<CSV
transaction_id,amount,currency,transaction_date,merchant_id,customer_id,merchant_reference
order-1,100,EUR,2025-03-14T10:00:00Z,m,ana,
order-2,900,EUR,2025-03-14T10:01:00Z,m,bo,
order-3,700,EUR,2025-03-14T10:02:00Z,m,ana,
dollars,80,USD,2025-03-14T10:03:00Z,m,ana,
typed,10,EUR,2025-03-14T10:04:00Z,m,ana,4111111111111111
odd,7,XYZ,2025-03-14T10:05:00Z,m,bo,
CSV
"$NOVAPAY" run

cat >"$landing/transactions/acquirer/1.csv" <<CSV
transaction_id,type,amount,provider_fee,currency,transaction_date,merchant_id,merchant_reference,payout_id,original_transaction_id
a1,payment,100,2,EUR,2025-03-15,m,order-1,po_one,
a2,payment,50,1,EUR,2025-03-15,m,,po_two,
a3,chargeback,20,,EUR,2025-03-16,m,,,a2
po_one,payout,98,,EUR,2025-03-17,,,po_one,
po_two,payout,49,,EUR,2025-03-18,,,po_two,
CSV
cat >"$landing/transactions/paypal/1.csv" <<CSV
Date,Time,TimeZone,Name,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Balance
14/03/2025,10:00:00,CET,A buyer,Express Checkout Payment,Completed,EUR,30.00,-1.00,29.00,1AA,29.00
14/03/2025,11:00:00,CET,A buyer,Express Checkout Payment,Pending,EUR,40.00,0.00,40.00,2BB,29.00
CSV
cat >"$landing/bank/march.csv" <<CSV
account,booking_date,amount,currency,text
FR01,2025-03-18,98.00,EUR,ACQUIRER po_one
FR01,2025-03-19,48.50,EUR,ACQUIRER less charges
CSV
printf 'transaction_id,feed,is_fraud,labelled_at\norder-3,shop,true,2025-03-20T00:00:00Z\n' >"$landing/labels/march.csv"
printf 'transaction_id,amount,currency,transaction_date,merchant_id\nwrong,5,EUR,2025-03-20,m\n' \
  >"$landing/transactions/shop/wrong.csv"
"$NOVAPAY" run

line=$("$NOVAPAY" sql --format csv "select record_id from bank_lines where amount = 48.50" | tail -n 1 | tr -d '\r')
decide match po_two "$line"
decide void --file shop/wrong.csv
decide close 2025-03

# Saves that release's output, which the tests compare with the upgraded home.
for table in $("$(dirname "$NOVAPAY")/python" -c "
from novapay_assets.marts.definitions import MARTS
from novapay_assets.pipeline.steps import TABLES
print(*(each.name for each in TABLES), *(each.mart.name for each in MARTS))"); do
  mkdir -p "$NOVAPAY_HOME/answers"
  "$NOVAPAY" sql --format json "select * from $table" >"$NOVAPAY_HOME/answers/$table.json"
done
"$NOVAPAY" cases --format json >"$NOVAPAY_HOME/cases.json"
"$NOVAPAY" journal 2025-03 --format json >"$NOVAPAY_HOME/journal.json"

# Each table's first log entry records the path where it was created. No reader uses that path, but the
# lake has recorded the entry's size.
sed -i "s|file://$NOVAPAY_HOME/|$(printf %s "file://$NOVAPAY_HOME/" | tr -c / _)|" \
  "$NOVAPAY_HOME"/{lake,warehouse}/*/_delta_log/*0000.json
tar --create --gzip --file "$archive" --directory "$NOVAPAY_HOME" --owner 0 --group 0 --numeric-owner \
  --exclude '*.lock*' --exclude scratch novapay.toml policy.toml landing lake warehouse answers cases.json journal.json
