"""The lowest and highest rate that the European Central Bank has published for each currency.

The figures are units per euro, from its reference rates of 1999-01-04 to 2026-11-23. `plausibility.py` uses
them to judge a quote that has no recent quote to be compared with.
"""

from decimal import Decimal

_RANGES = """
AUD 1.1639 2.0735
BGN 1.9441 1.962
BRL 2.1749 6.9553
CAD 1.2139 1.8123
CHF 0.9008 1.6803
CNY 6.5552 11.1699
CYP 0.57097 0.5888
CZK 22.968 38.583
DKK 7.4234 7.4759
EEK 15.6466 15.6466
GBP 0.5711 0.97855
HKD 6.4361 12.4702
HRK 7.1047 7.7253
HUF 228.16 430.65
IDR 10867.58 21034.06
ILS 3.2537 5.2192
INR 56.065 112.317
ISK 68.07 305
JPY 89.3 187.72
KRW 938.67 1993.95
LTL 3.3013 4.7174
LVL 0.5191 0.7099
MTL 0.3883 0.4435
MXN 14.7939 27.0896
MYR 3.8193 5.1857
NOK 7.2225 12.3165
NZD 1.3884 2.5535
PHP 46.852 72.815
PLN 3.2053 4.9525
ROL 12912 41429
RON 3.113 5.3528
RUB 33.336 117.201
SEK 8.055 11.9872
SGD 1.3838 2.2323
SIT 187.1333 240.03
SKK 30.126 47.484
THB 33.204 53.536
TRL 370147 1912400
TRY 1.555 56.4857
USD 0.8252 1.599
ZAR 6.0785 21.8788
"""
PER_EUR = {
    currency: (Decimal(lowest), Decimal(highest))
    for currency, lowest, highest in map(str.split, _RANGES.strip().splitlines())
}
