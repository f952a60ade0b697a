# Made-up firms: a CRM export against nested invoice data.
version: 1
name: suppliers
left: crm.csv
right: invoices.json
truth: truth.csv
out: ../../out/suppliers
