# Countries, cities and rivers in English and in German. Turin, the Po, Hamburg and the Elbe have no partner.
version: 1
name: places
left: english.ttl
right: german.ttl
truth: truth.ttl
out: ../../out/places
