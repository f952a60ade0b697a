version: 1
name: suppliers
left: crm.csv
right: invoices.json
out: out
schedule: {cron: "0 2 * * *", timezone: Europe/London}
watch: true
