#!/usr/bin/env bash
# Writes format-1-readings.tar.gz. NOVAPAY must be the command of commit 0743471.
# That release parsed these files differently from the current reader.
set -euo pipefail
archive="$(realpath "$(dirname "$0")")/format-1-readings.tar.gz"
export NOVAPAY_HOME="$(mktemp -d)/home"
landing="$NOVAPAY_HOME/landing"

"$NOVAPAY" init
printf '[signals.risky]\nwhen = "customer_risk_level = %s"\npoints = 10\n' "'high'" >"$NOVAPAY_HOME/policy.toml"
printf 'customer_id,risk_level\nc,High\n' >"$landing/customers/a.csv"
cat >"$landing/transactions/a.csv" <<CSV
transaction_id,amount,currency,transaction_date,merchant_name,customer_id
="007",10,EUR,2025-03-14T10:00:00Z,Shop,c
spaced,20,EUR,2025-03-14T10:00:00Z,Chez$(printf '\302\240')Paul,c
zoned,40,EUR,2025-03-14 10:00 HKT,Shop,c
signed,-1,EUR,2025-03-14T10:00:00Z,Shop,c
CSV
printf 'cut,8,EUR,2025-03-14T10:00:00Z,Shop,' >>"$landing/transactions/a.csv"
"$NOVAPAY" run
printf '[feeds.default]\nnegative_is_refund = true\n' >"$NOVAPAY_HOME/novapay.toml"
"$NOVAPAY" run

# Each table's first log entry records the path where it was created. No reader uses that path.
sed -i "s|file://$NOVAPAY_HOME/||" "$NOVAPAY_HOME"/{lake,warehouse}/*/_delta_log/*0000.json
tar --create --gzip --file "$archive" --directory "$NOVAPAY_HOME" --owner 0 --group 0 --numeric-owner \
  --exclude '*.lock*' --exclude scratch novapay.toml policy.toml landing lake warehouse
