#!/usr/bin/env bash
# Writes format-1.tar.gz. NOVAPAY must be the command of commit 0743471.
# Because of a bug in that release, the write-off by currency also writes off seven records in euros.
set -euo pipefail
archive="$(realpath "$(dirname "$0")")/format-1.tar.gz"
export NOVAPAY_HOME="$(mktemp -d)/home"
landing="$NOVAPAY_HOME/landing"
header=transaction_id,amount,currency,transaction_date,merchant_name,customer_id
decide() { "$NOVAPAY" "$@" --reason test --by controller && "$NOVAPAY" run; }

"$NOVAPAY" init
printf 'currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n' >"$landing/fx/march.csv"
printf 'customer_id,country,risk_level\nc,FR,low\n' >"$landing/customers/march.csv"
printf 'merchant_id,merchant_name\nm,Shop\n' >"$landing/merchants/march.csv"
printf 'transaction_id,is_fraud,labelled_at\nsound-1,true,2025-03-14T10:03:30Z\n' >"$landing/labels/march.csv"
for n in 1 2 3 4 5 6 7 8 9; do
  cat >"$landing/transactions/$n.csv" <<CSV
$header
sound-$n,10,EUR,2025-03-14T10:0$n:00Z,Shop,c
dollars-$n,5,USD,2025-03-14T10:0$n:10Z,Shop,c
negative-$n,-500,EUR,2025-03-14T10:0$n:30Z,Shop,c
odd-$n,7,XYZ,2025-03-14T10:0$n:40Z,Shop,d
CSV
  "$NOVAPAY" run
done
decide quarantine write-off --currency XYZ
decide void sound-9
decide close 2025-03
printf '%s\nlate,100,EUR,2025-03-20,Shop,c\n' "$header" >"$landing/transactions/late.csv"
"$NOVAPAY" run

# Each table's first log entry records the path where it was created. No reader uses that path.
sed -i "s|file://$NOVAPAY_HOME/||" "$NOVAPAY_HOME"/{lake,warehouse}/*/_delta_log/*0000.json
tar --create --gzip --file "$archive" --directory "$NOVAPAY_HOME" --owner 0 --group 0 --numeric-owner \
  --exclude '*.lock*' --exclude scratch novapay.toml policy.toml landing lake warehouse
