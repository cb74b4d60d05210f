"""TPC-H's lineitem, sorted by ship date."""

from kreduce import Input, Output, TableStep

outputs = [Output(TableStep(source=Input("lineitem"), by=["l_shipdate"], total_order=True))]
