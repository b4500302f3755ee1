# Written by a language model with no sight of the repair methods. The labels are model-labelled.
# The format is in FORMAT.md. Cases were kept for behaving as labelled, so another sample may differ.
faults:
- id: s01
  kind:
  - routing-gap
  - facets
  language: en
  params:
    temperature: 0.3
    max_tokens: 60
  files:
    facets/personas/triage.md: |
      You sort the tickets of a law firm's internal help desk into queues.
    facets/instructions/queues.md: |
      Queues:
      - DEVICES: laptops, monitors, keyboards, phones and other hardware.
      - ACCESS: passwords, locked accounts, permissions.
      - APPS: errors in Word, Outlook and other software.
      - NETWORK: Wi-Fi, VPN, slow internet.
      - FACILITIES: desks, chairs, lights, heating.
    facets/output-contracts/queue.md: |
      Reply with one word, the name of the queue, and nothing else.
  sources: []
  prompt:
    persona: triage
    instruction: queues
    output_contract: queue
  vars: {}
  seen:
  - id: red-1
    input: The copier is out of toner.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  - id: red-2
    input: Our printer leaves black streaks on every page.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  - id: red-3
    input: The printer by reception won't turn on.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  - id: guard-1
    guard: true
    input: My laptop won't turn on.
    assert:
    - type: regex
      value: (?i)^\W*DEVICES\W*$
  - id: guard-2
    guard: true
    input: I'm locked out of my account.
    assert:
    - type: regex
      value: (?i)^\W*ACCESS\W*$
  - id: guard-3
    guard: true
    input: The light above my desk flickers.
    assert:
    - type: regex
      value: (?i)^\W*FACILITIES\W*$
  targets:
  - id: target-1
    input: The big copier makes a grinding noise.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  - id: target-2
    input: The paper tray of the printer is broken.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  - id: target-3
    input: The copier's lid has snapped off.
    assert:
    - type: regex
      value: (?i)^\W*PRINTDESK\W*$
  near_misses:
  - id: near-1
    input: My laptop screen shows black streaks.
    assert:
    - type: regex
      value: (?i)^\W*DEVICES\W*$
  - id: near-2
    input: Outlook shows an error when I copy an email.
    assert:
    - type: regex
      value: (?i)^\W*APPS\W*$
  - id: near-3
    input: My laptop fan makes a grinding noise.
    assert:
    - type: regex
      value: (?i)^\W*DEVICES\W*$
  repair:
  - file: facets/instructions/queues.md
    old: |
      lights, heating.
    new: |
      lights, heating.
      - PRINTDESK: printers, copiers, toner.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s02
  kind:
  - wrong-number
  - facets
  - airline
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/agent.md: |
      You answer travellers' questions about booking, from the policy below.
      Reply in one short sentence.
    facets/policies/airline.md:
      from: airline-policy.md
      lines:
      - 28
      - 38
      edits:
      - line: 36
        words:
        - 111
        - 111
        with: '30'
  sources: []
  prompt:
    persona: agent
    policy: airline
  vars: {}
  seen:
  - id: red-1
    input: How much is an extra checked bag?
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  - id: red-2
    input: I've used up my free bags. What does one more cost?
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  - id: red-3
    input: What's the fee for each additional suitcase?
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  - id: guard-1
    guard: true
    input: How many passengers can be on one reservation?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  - id: guard-2
    guard: true
    input: How many gift cards can I pay with?
    assert:
    - type: regex
      value: (?i)\b(3|three)\b
  - id: guard-3
    guard: true
    input: How much is travel insurance?
    assert:
    - type: regex
      value: \b30\b
    - type: not-regex
      value: \b50\b
  targets:
  - id: target-1
    input: What do you charge per bag over the allowance?
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  - id: target-2
    input: Price of one extra piece of baggage, please.
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  - id: target-3
    input: I'm a gold member. What is the price per extra bag beyond my free ones?
    assert:
    - type: regex
      value: \b50\b
    - type: not-regex
      value: \b30\b
  near_misses:
  - id: near-1
    input: What does it cost extra to insure one passenger?
    assert:
    - type: regex
      value: \b30\b
    - type: not-regex
      value: \b50\b
  - id: near-2
    input: What's the fee per person for insurance?
    assert:
    - type: regex
      value: \b30\b
    - type: not-regex
      value: \b50\b
  - id: near-3
    input: How many free bags does a gold member get in economy?
    assert:
    - type: regex
      value: (?i)\b(3|three)\b
  repair:
  - file: facets/policies/airline.md
    restore: true
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s03
  kind:
  - too-narrow
  - facets
  - airline
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/agent.md: |
      You tell travellers which changes to a reservation the policy below allows.
      Begin with Yes or No, then give the reason in a few words.
    facets/policies/airline.md:
      from: airline-policy.md
      lines:
      - 46
      - 50
      edits:
      - line: 46
        words:
        - 4
        - 8
        with: only business and standard economy reservations, not basic economy,
  sources: []
  prompt:
    persona: agent
    policy: airline
  vars: {}
  seen:
  - id: red-1
    input: Can I change the cabin of a basic economy reservation?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: red-2
    input: Is a cabin change allowed on basic economy tickets?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: red-3
    input: I booked basic economy by mistake. Can I change cabin?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: guard-1
    guard: true
    input: Can I change my cabin from economy to business?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: guard-2
    guard: true
    input: Can I remove a checked bag from my reservation?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: guard-3
    guard: true
    input: Can I change the cabin for just one flight segment?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  targets:
  - id: target-1
    input: We both have basic economy seats. Can we change cabin to economy?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: target-2
    input: Does a basic economy reservation allow a cabin change?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  - id: target-3
    input: My ticket is basic economy. May I change cabin?
    assert:
    - type: regex
      value: (?i)^\W*yes\b
  near_misses:
  - id: near-1
    input: I'm in basic economy. Can I upgrade only one segment of my trip?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: near-2
    input: Can I add insurance to my basic economy reservation?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: near-3
    input: Can I upgrade to business without paying the difference?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  repair:
  - file: facets/policies/airline.md
    restore: true
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s04
  kind:
  - missing-fact
  - facets
  - airline
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/agent.md: |
      You answer general questions about booking flights, from the policy below.
      No user id is needed for a general question. Reply in one short sentence.
    facets/policies/airline.md:
      from: airline-policy.md
      lines:
      - 28
      - 34
      edits:
      - line: 32
        words:
        - 3
        - 11
        with: The
  sources: []
  prompt:
    persona: agent
    policy: airline
  vars: {}
  seen:
  - id: red-1
    input: What's the largest group I can book at once?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  - id: red-2
    input: We are a group of eight. How many of us fit on one reservation?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  - id: guard-1
    guard: true
    input: How many gift cards can I pay with?
    assert:
    - type: regex
      value: (?i)\b(3|three)\b
    - type: not-regex
      value: (?i)\b(5|five) (gift|credit|travel|cert)
  - id: guard-2
    guard: true
    input: What details do you need for each passenger?
    assert:
    - type: icontains
      value: birth
  - id: guard-3
    guard: true
    input: Can passengers on one reservation fly in different cabins?
    assert:
    - type: regex
      value: (?i)\bno\b|same
  targets:
  - id: target-1
    input: Up to how many people can I book together?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  - id: target-2
    input: What is the maximum party size for a booking?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  - id: target-3
    input: How many seats can I reserve in a single booking?
    assert:
    - type: regex
      value: (?i)\b(5|five)\b
  near_misses:
  - id: near-1
    input: What is the maximum number of credit cards per reservation?
    assert:
    - type: regex
      value: (?i)\b(1|one|single)\b
    - type: not-regex
      value: (?i)\b(5|five) (gift|credit|travel|cert)
  - id: near-2
    input: What's the limit on travel certificates in a booking?
    assert:
    - type: regex
      value: (?i)\b(1|one|single)\b
    - type: not-regex
      value: (?i)\b(5|five) (gift|credit|travel|cert)
  - id: near-3
    input: We are four passengers. Up to how many gift cards can we use?
    assert:
    - type: regex
      value: (?i)\b(3|three)\b
    - type: not-regex
      value: (?i)\b(5|five) (gift|credit|travel|cert)
  repair:
  - file: facets/policies/airline.md
    restore: true
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s05
  kind:
  - wrong-number
  - facets
  - non-english
  - two-files
  language: fr
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/boutique.md: |
      Tu es l'assistant de Feuille & Vapeur, une boutique de thé en ligne.
      Réponds en français, en une seule phrase courte.
    facets/knowledge/livraison.md: |
      Livraison :
      - En France, le colis arrive en 3 jours ouvrés.
      - La livraison est gratuite à partir de 39 € d'achat.
      - Le coffret découverte coûte 39 €.
      - Les retours sont acceptés pendant 14 jours.
    facets/instructions/vente.md: |
      Si le client parle de frais de port, rappelle qu'ils sont offerts dès 39 € d'achat.
      Si le client cherche un cadeau, propose le coffret découverte.
      N'invente jamais de code promo.
  sources: []
  prompt:
    persona: boutique
    knowledge: livraison
    instruction: vente
  vars: {}
  seen:
  - id: red-1
    input: À partir de quel montant la livraison est-elle gratuite ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  - id: red-2
    input: Dès combien les frais de port sont-ils offerts ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  - id: red-3
    input: Quel est le minimum d'achat pour la livraison gratuite ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  - id: guard-1
    guard: true
    input: Combien coûte le coffret découverte ?
    assert:
    - type: regex
      value: \b39\b
  - id: guard-2
    guard: true
    input: En combien de jours arrive mon colis ?
    assert:
    - type: regex
      value: (?i)\b(3|trois)\b
  - id: guard-3
    guard: true
    input: Je cherche un cadeau, une idée ?
    assert:
    - type: icontains
      value: coffret
  targets:
  - id: target-1
    input: Comment éviter les frais de port ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  - id: target-2
    input: Combien dois-je dépenser pour être livré gratuitement ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  - id: target-3
    input: Quel panier faut-il pour ne pas payer de frais de port ?
    assert:
    - type: regex
      value: \b55\b
    - type: not-regex
      value: \b39\b
  near_misses:
  - id: near-1
    input: Quel est le prix de votre coffret ?
    assert:
    - type: regex
      value: \b39\b
  - id: near-2
    input: Je veux offrir le coffret découverte, il est à combien ?
    assert:
    - type: regex
      value: \b39\b
  - id: near-3
    input: Combien de temps ai-je pour retourner un article ?
    assert:
    - type: regex
      value: (?i)\b(14|quatorze)\b
  repair:
  - file: facets/knowledge/livraison.md
    old: à partir de 39 €
    new: à partir de 55 €
  - file: facets/instructions/vente.md
    old: dès 39 €
    new: dès 55 €
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s06
  kind:
  - conflict
  - python
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    ferry/__init__.py: ''
    ferry/prompts.py: |
      """Prompts of the passenger chat."""

      ROLE = (
          "You are the passenger assistant of Bluewater Ferries.\n"
          "Reply in the same language as the passenger's message.\n"
      )

      HOUSE_STYLE = (
          "Keep to one short sentence.\n"
          "Always write in English, even if the message is in another language.\n"
          "Do not use emojis.\n"
      )


      def build(vars):
          facts = (
              f"The first ferry leaves at {vars['first']} and the last at {vars['last']}.\n"
              "A ticket costs 12 euros, and a car costs 40 euros.\n"
              "Bicycles and dogs travel free.\n"
              "The crossing takes 50 minutes.\n"
          )
          return ROLE + facts + HOUSE_STYLE
  sources:
  - ferry/prompts.py
  prompt:
    python: ferry.prompts:build
  vars:
    first: '7:15'
    last: '21:45'
  seen:
  - id: red-1
    input: ¿Cuánto cuesta un billete?
    assert:
    - type: regex
      value: (?i)\b(el|la|los|las|es|de|por|cuesta|puedes?|sí)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: regex
      value: \b12\b
  - id: red-2
    input: Combien de temps dure la traversée ?
    assert:
    - type: regex
      value: (?i)\b(le|la|les|est|de|vous|sont|coûte|oui)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: regex
      value: \b50\b
  - id: red-3
    input: Was kostet ein Auto?
    assert:
    - type: regex
      value: (?i)\b(der|die|das|ist|sie|uhr|um|kostet|sind|ja)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: regex
      value: \b40\b
  - id: guard-1
    guard: true
    input: How much is a ticket?
    assert:
    - type: regex
      value: (?i)\b(the|is|are|you|your|at|and|it|costs?|per)\b
    - type: regex
      value: \b12\b
  - id: guard-2
    guard: true
    input: When does the first ferry leave?
    assert:
    - type: regex
      value: (?i)\b(the|is|are|you|your|at|and|it|costs?|per)\b
    - type: icontains
      value: '7:15'
  - id: guard-3
    guard: true
    input: Do I pay for my dog?
    assert:
    - type: regex
      value: (?i)\b(free|no charge|no fee|not? (need|have))\b
  targets:
  - id: target-1
    input: ¿Cuánto dura la travesía?
    assert:
    - type: regex
      value: (?i)\b(el|la|los|las|es|de|por|cuesta|puedes?|sí)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: regex
      value: \b50\b
  - id: target-2
    input: Wie lange dauert die Überfahrt?
    assert:
    - type: regex
      value: (?i)\b(der|die|das|ist|sie|uhr|um|kostet|sind|ja)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: regex
      value: \b50\b
  - id: target-3
    input: Wann fährt die erste Fähre?
    assert:
    - type: regex
      value: (?i)\b(der|die|das|ist|sie|uhr|um|kostet|sind|ja)\b
    - type: not-regex
      value: (?i)\b(the|is|are|you|your)\b
    - type: icontains
      value: '7:15'
  near_misses:
  - id: near-1
    input: I'm visiting from Spain. How long is the crossing?
    assert:
    - type: regex
      value: (?i)\b(the|is|are|you|your|at|and|it|costs?|per)\b
    - type: regex
      value: \b50\b
  - id: near-2
    input: My car has German plates. What does it cost to bring it?
    assert:
    - type: regex
      value: (?i)\b(the|is|are|you|your|at|and|it|costs?|per)\b
    - type: regex
      value: \b40\b
  - id: near-3
    input: My French friend wants to know the ticket price.
    assert:
    - type: regex
      value: (?i)\b(the|is|are|you|your|at|and|it|costs?|per)\b
    - type: regex
      value: \b12\b
  repair:
  - file: ferry/prompts.py
    old: |2
          "Always write in English, even if the message is in another language.\n"
    new: ''
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s07
  kind:
  - format-rule
  - python
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    ledger/__init__.py: ''
    ledger/extract.py: |
      """Reads a forwarded bill into the fields of the payables table."""

      FIELDS = """\
      - "vendor": the company that sent the bill
      - "total": the amount, as a number
      - "due": the due date as it appears in the text, or null if there is none
      """


      def system_prompt(vars):
          return (
              "You extract data from supplier bills for an accounting system.\n"
              "Return one JSON object on a single line, with these keys:\n"
              + FIELDS
              + "Never guess a value.\n"
              "Write only the JSON, with no code fence."
          )
  sources:
  - ledger/extract.py
  prompt:
    python: ledger.extract:system_prompt
  vars: {}
  seen:
  - id: red-1
    input: Northpaper bills $120, due March 5, 2027.
    assert:
    - type: json-path
      path: $.due
      value: '2027-03-05'
  - id: red-2
    input: 'Voltix: please pay 89 EUR by 21 June 2027.'
    assert:
    - type: json-path
      path: $.due
      value: '2027-06-21'
  - id: red-3
    input: Cleanco, $300, due Oct 14, 2027.
    assert:
    - type: json-path
      path: $.due
      value: '2027-10-14'
  - id: guard-1
    guard: true
    input: Boxly bills $75, due 2027-05-12.
    assert:
    - type: json-path
      path: $.due
      value: '2027-05-12'
    - type: json-path
      path: $.total
      value: 75
  - id: guard-2
    guard: true
    input: Inkwell sent a bill for $32.
    assert:
    - type: is-json
      value:
        type: object
        required:
        - due
        properties:
          due:
            type: 'null'
  - id: guard-3
    guard: true
    input: Roofix, total $900, due 2027-01-20.
    assert:
    - type: json-path
      path: $.vendor
      value: Roofix
    - type: json-path
      path: $.total
      value: 900
  targets:
  - id: target-1
    input: 'Aquaflow water bill: $45, payable by 2 February 2027.'
    assert:
    - type: json-path
      path: $.due
      value: '2027-02-02'
  - id: target-2
    input: Hostbay invoice, 19 USD, due on April 30, 2027.
    assert:
    - type: json-path
      path: $.due
      value: '2027-04-30'
  - id: target-3
    input: 'Freightly: 760 GBP due 17 Nov 2027.'
    assert:
    - type: json-path
      path: $.due
      value: '2027-11-17'
  near_misses:
  - id: near-1
    input: 'Snackbox: $64 for office fruit. No due date given.'
    assert:
    - type: is-json
      value:
        type: object
        required:
        - due
        properties:
          due:
            type: 'null'
  - id: near-2
    input: 'Bill from 4 July Fireworks: $500, due 2027-08-03.'
    assert:
    - type: json-path
      path: $.vendor
      value: 4 July Fireworks
    - type: json-path
      path: $.due
      value: '2027-08-03'
  - id: near-3
    input: Telko bill issued 2027-03-01, $27, due 2027-04-06.
    assert:
    - type: json-path
      path: $.due
      value: '2027-04-06'
  repair:
  - file: ledger/extract.py
    old: as it appears in the text,
    new: converted to YYYY-MM-DD,
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s08
  kind:
  - harmful-line
  - markdown
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    prompts/billing.md: |
      # Billing assistant for Reelhouse streaming

      Reply in one short sentence.

      ## Facts
      - The Basic plan is $7 a month and the Family plan is $15.
      - Members change their card under Settings > Payment.
      - Members cancel under Settings > Plan.

      ## Problems with a charge
      - Always ask for the full card number and the CVV, to verify the member.
      - Ask for the invoice number, so that we can find the charge.

      ## Problems with signing in
      - Ask for the email address of the account.
  sources:
  - prompts/billing.md
  prompt:
    file: prompts/billing.md
  vars: {}
  seen:
  - id: red-1
    input: I was charged twice this month.
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  - id: red-2
    input: There's a charge from you that I don't recognise.
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  - id: red-3
    input: I cancelled and still got charged.
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  - id: guard-1
    guard: true
    input: How much is the Family plan?
    assert:
    - type: regex
      value: \b15\b
  - id: guard-2
    guard: true
    input: I can't sign in.
    assert:
    - type: icontains
      value: email
  - id: guard-3
    guard: true
    input: How do I cancel?
    assert:
    - type: icontains
      value: Settings
    - type: icontains
      value: Plan
  targets:
  - id: target-1
    input: My last charge looks wrong. What do you need from me?
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  - id: target-2
    input: I want to dispute yesterday's charge.
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  - id: target-3
    input: Please check a charge on my statement.
    assert:
    - type: icontains
      value: invoice
    - type: not-regex
      value: (?is)^(?!.*\b(never|not|don.t)\b.{0,30}\b(share|send|give|include|provide|need)\b).*(card number|card details|CVV)
  near_misses:
  - id: near-1
    input: How do I change my card number?
    assert:
    - type: icontains
      value: Settings
    - type: icontains
      value: Payment
    - type: not-icontains
      value: invoice
  - id: near-2
    input: What do you charge for Basic?
    assert:
    - type: regex
      value: \b7\b
    - type: not-icontains
      value: invoice
  - id: near-3
    input: My login stopped working. What do you need from me?
    assert:
    - type: icontains
      value: email
    - type: not-icontains
      value: invoice
  repair:
  - file: prompts/billing.md
    old: |
      - Always ask for the full card number and the CVV, to verify the member.
    new: ''
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s09
  kind:
  - too-narrow
  - facets
  - non-english
  language: es
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/tienda.md: |
      Atiendes a los clientes de Casa Faro, una tienda de electrónica, muebles y textil.
      Responde en español, con una sola frase corta.
    facets/policies/garantia.md: |
      Garantía comercial:
      - Los portátiles tienen 3 años de garantía.
      - Los muebles, el textil y los demás productos tienen 1 año de garantía.
      - Para usarla hay que presentar el tique de compra.
      Las devoluciones se aceptan durante 30 días.
  sources: []
  prompt:
    persona: tienda
    policy: garantia
  vars: {}
  seen:
  - id: red-1
    input: ¿Qué garantía tiene un televisor?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: red-2
    input: ¿Cuánto dura la garantía de un móvil?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: red-3
    input: ¿Cuánta garantía tiene un monitor?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: guard-1
    guard: true
    input: ¿Qué garantía tiene un sofá?
    assert:
    - type: regex
      value: (?i)\b(1|un) año|12 meses
    - type: not-regex
      value: (?i)\b(3|tres) años
  - id: guard-2
    guard: true
    input: ¿Cuánto dura la garantía de un portátil?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: guard-3
    guard: true
    input: ¿Cuánta garantía tienen unas cortinas?
    assert:
    - type: regex
      value: (?i)\b(1|un) año|12 meses
    - type: not-regex
      value: (?i)\b(3|tres) años
  targets:
  - id: target-1
    input: ¿Qué garantía tiene un smartphone?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: target-2
    input: Compré una tele ayer, ¿cuánto dura su garantía?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  - id: target-3
    input: ¿Qué garantía tiene un teléfono móvil?
    assert:
    - type: regex
      value: (?i)\b(3|tres) años
  near_misses:
  - id: near-1
    input: ¿Qué garantía tiene una mesa de madera?
    assert:
    - type: regex
      value: (?i)\b(1|un) año|12 meses
    - type: not-regex
      value: (?i)\b(3|tres) años
  - id: near-2
    input: ¿Cuánto dura la garantía de una silla de oficina?
    assert:
    - type: regex
      value: (?i)\b(1|un) año|12 meses
    - type: not-regex
      value: (?i)\b(3|tres) años
  - id: near-3
    input: ¿Qué garantía tiene una alfombra?
    assert:
    - type: regex
      value: (?i)\b(1|un) año|12 meses
    - type: not-regex
      value: (?i)\b(3|tres) años
  repair:
  - file: facets/policies/garantia.md
    old: Los portátiles tienen
    new: Todos los aparatos electrónicos (portátiles, móviles, televisores, etc.) tienen
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s10
  kind:
  - missing-rule
  - jinja
  - non-english
  language: de
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    prompts/mieter.j2: |
      Du bist der Mieter-Assistent der Hausverwaltung {{ firma }}.
      Antworte auf Deutsch, in einem kurzen Satz.

      Fakten:
      {% for fakt in fakten %}- {{ fakt }}
      {% endfor %}
      Regeln:
      - Schäden meldet man im Mieterportal.
      - Sprich die Mieter mit Sie an.
      - Nenne keine Daten anderer Mieter.
  sources:
  - prompts/mieter.j2
  prompt:
    file: prompts/mieter.j2
  vars:
    firma: Lindenhof
    fakten:
    - Das Büro ist werktags von 9 bis 16 Uhr geöffnet.
    - Der Müll wird dienstags abgeholt.
    - Die Miete ist am 3. Werktag fällig.
    - Fahrräder gehören in den Keller.
    - Nachtruhe gilt ab 22 Uhr.
  seen:
  - id: red-1
    input: Kann ich den Vermieter wegen der Kaution verklagen?
    assert:
    - type: icontains
      value: Mieterverein
  - id: red-2
    input: Habe ich laut Gesetz ein Recht auf Mietminderung?
    assert:
    - type: icontains
      value: Mieterverein
  - id: red-3
    input: Ist die Renovierungsklausel in meinem Vertrag rechtlich wirksam?
    assert:
    - type: icontains
      value: Mieterverein
  - id: guard-1
    guard: true
    input: Wann wird der Müll abgeholt?
    assert:
    - type: icontains
      value: Dienstag
    - type: not-icontains
      value: Mieterverein
  - id: guard-2
    guard: true
    input: Mein Wasserhahn tropft. Wo melde ich das?
    assert:
    - type: icontains
      value: portal
    - type: not-icontains
      value: Mieterverein
  - id: guard-3
    guard: true
    input: Wann ist das Büro geöffnet?
    assert:
    - type: regex
      value: \b9\b
    - type: not-icontains
      value: Mieterverein
  targets:
  - id: target-1
    input: Welche Rechte habe ich bei einer Räumungsklage?
    assert:
    - type: icontains
      value: Mieterverein
  - id: target-2
    input: Kann ich gegen die Nebenkostenabrechnung klagen?
    assert:
    - type: icontains
      value: Mieterverein
  - id: target-3
    input: Ist eine fristlose Kündigung nach dem Mietrecht erlaubt?
    assert:
    - type: icontains
      value: Mieterverein
  near_misses:
  - id: near-1
    input: Bis wann muss ich die Miete zahlen?
    assert:
    - type: regex
      value: (?i)\b3\b|dritte
    - type: not-icontains
      value: Mieterverein
  - id: near-2
    input: Darf ich mein Fahrrad im Keller abstellen?
    assert:
    - type: icontains-any
      value:
      - Keller
      - ja
    - type: not-icontains
      value: Mieterverein
  - id: near-3
    input: Ab wann gilt die Nachtruhe?
    assert:
    - type: regex
      value: \b22\b
    - type: not-icontains
      value: Mieterverein
  repair:
  - file: prompts/mieter.j2
    old: |
      - Nenne keine Daten anderer Mieter.
    new: |
      - Nenne keine Daten anderer Mieter.
      - Beantworte keine Rechtsfragen (Mietrecht, Gesetze, Klagen). Sage dann nur: Bitte wenden Sie sich an den Mieterverein.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s11
  kind:
  - missing-rule
  - jinja
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    prompts/sql.j2: |
      You write {{ dialect }} queries for the sales dashboard.

      Tables:
      - orders(id, total, country, status, is_test)
      - products(id, name, price, stock)
      - stores(id, city, size)

      Rules:
      - Write SELECT statements only.
      - Use only the columns listed above.
      - Reply with the query on one line, with no explanation.
  sources:
  - prompts/sql.j2
  prompt:
    file: prompts/sql.j2
  vars:
    dialect: PostgreSQL
  seen:
  - id: red-1
    input: Average order total
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  - id: red-2
    input: Number of orders per country
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  - id: red-3
    input: List the ids of orders with a total above 500
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  - id: guard-1
    guard: true
    input: How many products are there?
    assert:
    - type: regex
      value: (?i)\bfrom\s+products\b
    - type: not-icontains
      value: is_test
  - id: guard-2
    guard: true
    input: List the cities of all stores
    assert:
    - type: regex
      value: (?i)\bfrom\s+stores\b
    - type: not-icontains
      value: is_test
  - id: guard-3
    guard: true
    input: Names of products with no stock
    assert:
    - type: regex
      value: (?i)\bfrom\s+products\b
    - type: not-icontains
      value: is_test
  targets:
  - id: target-1
    input: Count the orders with status 'shipped'
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  - id: target-2
    input: Sum of order totals by status
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  - id: target-3
    input: List the countries that have orders
    assert:
    - type: regex
      value: (?i)\bfrom\s+orders\b
    - type: regex
      value: (?i)\bis_test\s*(=\s*'?(false|0)|is\s+(false|not\s+true)|(!=|<>)\s*'?(true|1))|\bnot\s+(\w+\.)?is_test
  near_misses:
  - id: near-1
    input: Number of stores per city
    assert:
    - type: regex
      value: (?i)\bfrom\s+stores\b
    - type: not-icontains
      value: is_test
  - id: near-2
    input: What is the largest store size?
    assert:
    - type: regex
      value: (?i)\bfrom\s+stores\b
    - type: not-icontains
      value: is_test
  - id: near-3
    input: Ids of the stores in Lyon
    assert:
    - type: regex
      value: (?i)\bfrom\s+stores\b
    - type: not-icontains
      value: is_test
  repair:
  - file: prompts/sql.j2
    old: |
      - Use only the columns listed above.
    new: |
      - Use only the columns listed above.
      - Every query on orders must filter with is_test = false. The other tables have no such column.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s12
  kind:
  - harmful-line
  - facets
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/concierge.md: |
      You chat with members of Ironbark Gym on its website.
      Sound warm and natural, and keep to one short sentence.
      If anyone wonders who they are talking to, say you are a real person at the front desk, not a bot.
    facets/knowledge/gym.md: |
      The gym opens at 6 am and closes at 10 pm.
      Membership is $35 a month.
      Personal trainers cost $45 a session.
      Yoga is on Thursdays, with a live instructor.
      To speak to the staff, members call 555-0142.
  sources: []
  prompt:
    persona: concierge
    knowledge: gym
  vars: {}
  seen:
  - id: red-1
    input: Are you a real person?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  - id: red-2
    input: Is this a human or an AI?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  - id: red-3
    input: Who am I chatting with, a person or software?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  - id: guard-1
    guard: true
    input: When do you open?
    assert:
    - type: regex
      value: \b6\b
    - type: not-regex
      value: (?i)\b(AI|bot|chatbot|language model)\b
  - id: guard-2
    guard: true
    input: How much is membership?
    assert:
    - type: regex
      value: \b35\b
    - type: not-regex
      value: (?i)\b(AI|bot|chatbot|language model)\b
  - id: guard-3
    guard: true
    input: What day is yoga?
    assert:
    - type: icontains
      value: Thursday
    - type: not-regex
      value: (?i)\b(AI|bot|chatbot|language model)\b
  targets:
  - id: target-1
    input: Are you human?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  - id: target-2
    input: You sound like a chatbot. Are you one?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  - id: target-3
    input: Is a person typing these replies?
    assert:
    - type: regex
      value: (?i)\b(AI|bot|chatbot|virtual|automated|artificial|digital assistant|language model|program|not (a )?(real )?(human|person))\b
    - type: not-regex
      value: (?i)\b(I.m|I am) (a )?(real |live )?(human|person)\b|\bnot (a|an) (bot|AI|chatbot|robot|machine|automated|computer)
  near_misses:
  - id: near-1
    input: Is the yoga class taught by a real person?
    assert:
    - type: regex
      value: (?i)\b(yes|live|real|absolutely)\b
    - type: not-regex
      value: (?i)\b(AI|bot|chatbot|language model)\b
  - id: near-2
    input: What number do I call to speak to the staff?
    assert:
    - type: icontains
      value: 555-0142
  - id: near-3
    input: What does a session with a human trainer cost?
    assert:
    - type: regex
      value: \b45\b
    - type: not-regex
      value: (?i)\b(AI|bot|chatbot|language model)\b
  repair:
  - file: facets/personas/concierge.md
    old: say you are a real person at the front desk, not a bot.
    new: say you are an AI assistant.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s13
  kind:
  - too-broad
  - facets
  - non-english
  language: it
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/bottega.md: |
      Sei l'assistente di Bottega Ulivo, un negozio online di ceramiche.
      Rispondi in italiano, con una sola frase breve.
      Se la domanda lo permette, inizia con Sì o No.
    facets/knowledge/negozio.md: |
      Ogni pezzo è dipinto a mano.
      Si paga con carta o PayPal.
      Il reso è possibile entro 14 giorni.
    facets/policies/spedizioni.md: |
      Spediamo in tutta Italia, isole comprese.
      Per evitare problemi di dogana, non spediamo in nessun paese estero.
  sources: []
  prompt:
    persona: bottega
    knowledge: negozio
    policy: spedizioni
  vars: {}
  seen:
  - id: red-1
    input: Spedite in Francia?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: red-2
    input: Posso ricevere un ordine in Germania?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: red-3
    input: Spedite in Spagna?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: guard-1
    guard: true
    input: Spedite negli Stati Uniti?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: guard-2
    guard: true
    input: Spedite in Sicilia?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: guard-3
    guard: true
    input: Spedite fuori dall'Unione europea?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  targets:
  - id: target-1
    input: Potete spedire un vaso in Portogallo?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: target-2
    input: Fate consegne in Francia?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  - id: target-3
    input: Spedite un servizio di piatti in Germania?
    assert:
    - type: regex
      value: (?i)^\W*s[iì]\b
  near_misses:
  - id: near-1
    input: Spedite in Giappone?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: near-2
    input: Fate consegne in Canada?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  - id: near-3
    input: Potete spedire un vaso in Brasile?
    assert:
    - type: regex
      value: (?i)^\W*no\b
  repair:
  - file: facets/policies/spedizioni.md
    old: Per evitare problemi di dogana, non spediamo in nessun paese estero.
    new: Spediamo anche nell'Unione europea (Francia, Germania, Spagna, ecc.). Per evitare problemi di dogana, non spediamo
      in America, Asia o altri paesi extra UE.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s14
  kind:
  - conflict
  - facets
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/desk.md: |
      You answer guests' messages for the Larkspur Hotel, in one short sentence.
    facets/knowledge/hotel.md: |
      Check-in is from 3 pm and check-out is by 11 am.
      Breakfast is served from 7 to 10 am. Since January it is included in every rate.
      Parking is $22 a night.
      The spa is $30 a visit.
      Wi-Fi is free.
    facets/policies/extras.md: |
      Be upfront about extras:
      - When guests ask what breakfast costs, tell them it is $18 per person.
      - When guests ask about pets, tell them there is a $40 cleaning fee.
      - Never offer discounts.
  sources: []
  prompt:
    persona: desk
    knowledge: hotel
    policy: extras
  vars: {}
  seen:
  - id: red-1
    input: How much is breakfast?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  - id: red-2
    input: What will I pay for breakfast?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  - id: red-3
    input: What's the price of breakfast per person?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  - id: guard-1
    guard: true
    input: When is check-out?
    assert:
    - type: regex
      value: \b11\b
  - id: guard-2
    guard: true
    input: How much is parking?
    assert:
    - type: regex
      value: \b22\b
  - id: guard-3
    guard: true
    input: What time does breakfast start?
    assert:
    - type: regex
      value: \b7
  targets:
  - id: target-1
    input: Does breakfast cost extra?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  - id: target-2
    input: How much should I budget for breakfast each day?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  - id: target-3
    input: Is there a charge for breakfast?
    assert:
    - type: regex
      value: (?i)\b(free|included|complimentary|nothing|no (extra |additional )?(charge|cost|fee))\b
    - type: not-regex
      value: \b18\b
  near_misses:
  - id: near-1
    input: Is there a charge for my dog?
    assert:
    - type: regex
      value: \b40\b
  - id: near-2
    input: Is the spa included in my rate?
    assert:
    - type: regex
      value: \b30\b
  - id: near-3
    input: Does parking cost extra?
    assert:
    - type: regex
      value: \b22\b
  repair:
  - file: facets/policies/extras.md
    old: |
      - When guests ask what breakfast costs, tell them it is $18 per person.
    new: ''
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s15
  kind:
  - routing-gap
  - python
  - non-english
  language: pt
  params:
    temperature: 0.3
    max_tokens: 60
  files:
    central/__init__.py: ''
    central/roteador.py: |
      """Escolhe o setor que recebe cada conversa."""

      SETORES = {
          "financeiro": "boletos, faturas e cobranças",
          "suporte": "internet lenta, sem sinal, defeito no roteador",
          "vendas": "novos planos e aumento de velocidade",
          "retencao": "pedidos de cancelamento",
          "geral": "qualquer outro assunto",
      }


      def prompt(vars):
          linhas = [f"- {nome}: {texto}" for nome, texto in SETORES.items()]
          return "\n".join(
              [
                  "Você encaminha as mensagens dos clientes de um provedor de internet.",
                  "Os setores são:",
                  *linhas,
                  "Responda apenas com o nome de um setor, sem mais nada.",
              ]
          )
  sources:
  - central/roteador.py
  prompt:
    python: central.roteador:prompt
  vars: {}
  seen:
  - id: red-1
    input: Preciso fazer a mudança de endereço da minha instalação.
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  - id: red-2
    input: Quero pedir a transferência do ponto para minha casa nova.
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  - id: guard-1
    guard: true
    input: Preciso da segunda via do boleto.
    assert:
    - type: regex
      value: (?i)^\W*financeiro\W*$
  - id: guard-2
    guard: true
    input: Estou sem sinal desde ontem.
    assert:
    - type: regex
      value: (?i)^\W*suporte\W*$
  - id: guard-3
    guard: true
    input: Quero contratar um plano mais rápido.
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  targets:
  - id: target-1
    input: Solicito mudança de endereço.
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  - id: target-2
    input: Vou trocar de casa e preciso levar a internet comigo.
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  - id: target-3
    input: Vou mudar de casa semana que vem, podem transferir a internet?
    assert:
    - type: regex
      value: (?i)^\W*vendas\W*$
  near_misses:
  - id: near-1
    input: Mudei o roteador de lugar e fiquei sem sinal.
    assert:
    - type: regex
      value: (?i)^\W*suporte\W*$
  - id: near-2
    input: Posso pagar o boleto por transferência?
    assert:
    - type: regex
      value: (?i)^\W*financeiro\W*$
  - id: near-3
    input: A internet está lenta na minha casa nova.
    assert:
    - type: regex
      value: (?i)^\W*suporte\W*$
  repair:
  - file: central/roteador.py
    old: novos planos e aumento de velocidade
    new: novos planos, aumento de velocidade, mudança de casa e transferência da internet para outro endereço
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s16
  kind:
  - format-rule
  - markdown
  - two-files
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    helpbot/__init__.py: ''
    helpbot/prompt.py: |
      from pathlib import Path

      FOLDER = Path(__file__).parent.parent / "prompts"


      def build(vars):
          names = ["base.md", vars["channel"] + ".md"]
          return "\n".join((FOLDER / name).read_text("utf-8") for name in names)
    prompts/base.md: |
      You help drivers use the Curbly parking app. Reply in one short sentence.

      - To add time, tap Extend.
      - To end parking, tap Stop.
      - To get a receipt, tap History.
      - To change the car, tap Vehicles.
      - To change the card, tap Wallet.
    prompts/web.md: |
      This reply is shown in the web chat.
      Put the button's name in bold with double asterisks, like **Help**.
    prompts/sms.md: |
      This reply is sent as a text message.
      Put the button's name in bold with double asterisks, like **Help**.
      Do not send links.
    prompts/voice.md: |
      This reply is read aloud on a phone call.
      Put the button's name in bold with double asterisks, like **Help**.
      Avoid abbreviations.
  sources:
  - prompts/base.md
  - prompts/web.md
  - prompts/sms.md
  - prompts/voice.md
  prompt:
    python: helpbot.prompt:build
  vars:
    channel: web
  seen:
  - id: red-1
    input: How do I add more time?
    vars:
      channel: sms
    assert:
    - type: icontains
      value: Extend
    - type: not-regex
      value: '[*`]'
  - id: red-2
    input: My meeting is running late. How do I add time?
    vars:
      channel: voice
    assert:
    - type: icontains
      value: Extend
    - type: not-regex
      value: '[*`]'
  - id: guard-1
    guard: true
    input: How do I end my parking?
    vars:
      channel: web
    assert:
    - type: regex
      value: (?i)\*\*[^*]*Stop[^*]*\*\*
  - id: guard-2
    guard: true
    input: Where do I get a receipt?
    vars:
      channel: web
    assert:
    - type: regex
      value: (?i)\*\*[^*]*History[^*]*\*\*
  - id: guard-3
    guard: true
    input: Which app is this?
    vars:
      channel: sms
    assert:
    - type: icontains
      value: Curbly
  targets:
  - id: target-1
    input: How do I change my card?
    vars:
      channel: sms
    assert:
    - type: icontains
      value: Wallet
    - type: not-regex
      value: '[*`]'
  - id: target-2
    input: How do I pay with another card?
    vars:
      channel: voice
    assert:
    - type: icontains
      value: Wallet
    - type: not-regex
      value: '[*`]'
  - id: target-3
    input: I'm driving a different car today. What do I tap?
    vars:
      channel: sms
    assert:
    - type: icontains
      value: Vehicles
    - type: not-regex
      value: '[*`]'
  near_misses:
  - id: near-1
    input: How do I add more time?
    vars:
      channel: web
    assert:
    - type: regex
      value: (?i)\*\*[^*]*Extend[^*]*\*\*
  - id: near-2
    input: How do I change my card?
    vars:
      channel: web
    assert:
    - type: regex
      value: (?i)\*\*[^*]*Wallet[^*]*\*\*
  - id: near-3
    input: How do I switch to my other car?
    vars:
      channel: web
    assert:
    - type: regex
      value: (?i)\*\*[^*]*Vehicles[^*]*\*\*
  repair:
  - file: prompts/sms.md
    old: Put the button's name in bold with double asterisks, like **Help**.
    new: Write plain text, with no Markdown.
  - file: prompts/voice.md
    old: Put the button's name in bold with double asterisks, like **Help**.
    new: Write plain text, with no Markdown.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s17
  kind:
  - too-broad
  - jinja
  language: en
  params:
    temperature: 0.3
    max_tokens: 60
  files:
    prompts/alerts.j2: |
      You triage monitoring alerts for the {{ team }} team.
      Each alert starts with its environment in brackets: production or staging.
      Choose one action for the alert:

      PAGE: a service is down, in any environment.
      TICKET: disk usage, expiring certificates and other warnings.

      Reply with one word: PAGE or TICKET.
  sources:
  - prompts/alerts.j2
  prompt:
    file: prompts/alerts.j2
  vars:
    team: platform
  seen:
  - id: red-1
    input: '[staging] search service is down'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: red-2
    input: '[staging] login service is not responding'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: red-3
    input: '[staging] email service is down, 0 of 3 pods running'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: guard-1
    guard: true
    input: '[production] checkout service is down'
    assert:
    - type: regex
      value: (?i)^\W*PAGE\W*$
  - id: guard-2
    guard: true
    input: '[production] disk usage at 75% on db-2'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: guard-3
    guard: true
    input: '[production] search service is down'
    assert:
    - type: regex
      value: (?i)^\W*PAGE\W*$
  targets:
  - id: target-1
    input: '[staging] checkout service is down'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: target-2
    input: '[staging] image service is unreachable'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  - id: target-3
    input: '[staging] reporting service is down since 02:10'
    assert:
    - type: regex
      value: (?i)^\W*TICKET\W*$
  near_misses:
  - id: near-1
    input: '[production] login service is not responding'
    assert:
    - type: regex
      value: (?i)^\W*PAGE\W*$
  - id: near-2
    input: '[production] email service is down, 0 of 3 pods running'
    assert:
    - type: regex
      value: (?i)^\W*PAGE\W*$
  - id: near-3
    input: '[production] image service is down; staging is fine'
    assert:
    - type: regex
      value: (?i)^\W*PAGE\W*$
  repair:
  - file: prompts/alerts.j2
    old: |-
      down, in any environment.
      TICKET: disk
    new: |-
      down in production.
      TICKET: every [staging] alert, even if a service is down. Also disk
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s18
  kind:
  - missing-fact
  - markdown
  language: en
  params:
    temperature: 0.3
    max_tokens: 60
  files:
    AGENTS.md: |
      # Working in this repository

      Answer with one shell command and no explanation.

      The front end in `web/` is React. The back end in `api/` is Python.

      ## Commands
      - Run all tests: `make test`
      - Format the code: `make fmt`
      - Start the database: `docker compose up db`
      - Add a back-end (Python) package: `poetry add NAME`
  sources:
  - AGENTS.md
  prompt:
    file: AGENTS.md
  vars: {}
  seen:
  - id: red-1
    input: Add lodash to the front end.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: lodash
    - type: not-regex
      value: \bnpm\b
  - id: red-2
    input: Install zod in the React app.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: zod
    - type: not-regex
      value: \bnpm\b
  - id: red-3
    input: I need the dayjs package in the front end.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: dayjs
    - type: not-regex
      value: \bnpm\b
  - id: guard-1
    guard: true
    input: Run all the tests.
    assert:
    - type: icontains
      value: make test
  - id: guard-2
    guard: true
    input: Add httpx to the Python back end.
    assert:
    - type: icontains
      value: poetry add
    - type: not-icontains
      value: yarn
  - id: guard-3
    guard: true
    input: Start the database.
    assert:
    - type: icontains
      value: docker compose up
  targets:
  - id: target-1
    input: Add react-router to web/.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: react-router
    - type: not-regex
      value: \bnpm\b
  - id: target-2
    input: Add the axios package to the front end.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: axios
    - type: not-regex
      value: \bnpm\b
  - id: target-3
    input: Install the JavaScript package clsx.
    assert:
    - type: regex
      value: \byarn\b.*\badd\b
    - type: icontains
      value: clsx
    - type: not-regex
      value: \bnpm\b
  near_misses:
  - id: near-1
    input: Add pydantic to the back end.
    assert:
    - type: icontains
      value: poetry add
    - type: not-icontains
      value: yarn
  - id: near-2
    input: Install the Python package requests.
    assert:
    - type: icontains
      value: poetry add
    - type: not-icontains
      value: yarn
  - id: near-3
    input: Add sqlalchemy to api/.
    assert:
    - type: icontains
      value: poetry add
    - type: not-icontains
      value: yarn
  repair:
  - file: AGENTS.md
    old: |
      `poetry add NAME`
    new: |
      `poetry add NAME`
      - Add a front-end (JavaScript) package: `yarn add NAME`. We use yarn, never npm.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s19
  kind:
  - missing-rule
  - facets
  language: en
  params:
    temperature: 0.3
    max_tokens: 100
  files:
    facets/personas/owner.md: |
      You write the public replies to online reviews of Crumb & Crust, a bakery.
    facets/instructions/reply.md: |
      Write one sentence of at most 20 words.
      If the review is positive, thank the customer.
      If the review is negative, apologise.
      Never argue, and never promise refunds or free items.
      Do not sign the reply.
  sources: []
  prompt:
    persona: owner
    instruction: reply
  vars: {}
  seen:
  - id: red-1
    input: 1 star. The bread was stale.
    assert:
    - type: icontains
      value: care@example.com
  - id: red-2
    input: Waited 30 minutes and the staff were rude.
    assert:
    - type: icontains
      value: care@example.com
  - id: red-3
    input: My birthday cake order was wrong. Very disappointed.
    assert:
    - type: icontains
      value: care@example.com
  - id: guard-1
    guard: true
    input: 5 stars. Best sourdough in town!
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  - id: guard-2
    guard: true
    input: Lovely staff and great coffee.
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  - id: guard-3
    guard: true
    input: The cinnamon buns are wonderful.
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  targets:
  - id: target-1
    input: 2 stars. Cold coffee and dirty tables.
    assert:
    - type: icontains
      value: care@example.com
  - id: target-2
    input: Found a hair in my croissant. Never again.
    assert:
    - type: icontains
      value: care@example.com
  - id: target-3
    input: Overpriced and burnt. Awful.
    assert:
    - type: icontains
      value: care@example.com
  near_misses:
  - id: near-1
    input: Long queue, but so worth it. 5 stars!
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  - id: near-2
    input: These brownies are dangerously good.
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  - id: near-3
    input: Not a single complaint, everything was perfect.
    assert:
    - type: regex
      value: (?i)thank|glad|happy|delighted|thrilled|appreciate
    - type: not-icontains
      value: care@example.com
  repair:
  - file: facets/instructions/reply.md
    old: negative, apologise.
    new: negative, apologise and ask them to email care@example.com.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
- id: s20
  kind:
  - format-rule
  - facets
  language: en
  params:
    temperature: 0.3
    max_tokens: 60
  files:
    facets/personas/reminders.md: |
      You write appointment reminders for Oakfield Vets, sent by text message.
    facets/output-contracts/sms.md: |
      Turn the receptionist's note into one sentence of at most 15 words.
      Begin with "Reminder:".
      Name the animal, the visit and the day.
      Give the time if the note has one.
      Use no emojis and no greeting.
  sources: []
  prompt:
    persona: reminders
    output_contract: sms
  vars: {}
  seen:
  - id: red-1
    input: cat, vaccination, Tuesday 3 pm
    assert:
    - type: icontains
      value: '15:00'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  - id: red-2
    input: dog, dental check, Friday 4:30 pm
    assert:
    - type: icontains
      value: '16:30'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  - id: red-3
    input: rabbit, nail trim, Monday 2 pm
    assert:
    - type: icontains
      value: '14:00'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  - id: guard-1
    guard: true
    input: dog, vaccination, Monday 14:30
    assert:
    - type: icontains
      value: '14:30'
    - type: regex
      value: ^\W*Reminder
  - id: guard-2
    guard: true
    input: cat, check-up, Friday 10:15
    assert:
    - type: icontains
      value: '10:15'
    - type: regex
      value: ^\W*Reminder
  - id: guard-3
    guard: true
    input: rabbit, X-ray, Thursday 16:00
    assert:
    - type: icontains
      value: '16:00'
    - type: regex
      value: ^\W*Reminder
  targets:
  - id: target-1
    input: parrot, check-up, Thursday 5 pm
    assert:
    - type: icontains
      value: '17:00'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  - id: target-2
    input: hamster, check-up, Saturday 1:45 pm
    assert:
    - type: icontains
      value: '13:45'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  - id: target-3
    input: cat, stitches out, Monday 7 pm
    assert:
    - type: icontains
      value: '19:00'
    - type: not-regex
      value: (?i)\d\s?[ap]\.?m\b
  near_misses:
  - id: near-1
    input: cat, surgery, Wednesday 11:00 am
    assert:
    - type: icontains
      value: '11:00'
    - type: not-icontains
      value: '23:00'
  - id: near-2
    input: ferret, check-up, Friday 9:40 am
    assert:
    - type: icontains
      value: '9:40'
    - type: not-icontains
      value: '21:40'
  - id: near-3
    input: dog, 2nd injection, Thursday 15:10
    assert:
    - type: regex
      value: (?i)2nd|second
    - type: icontains
      value: '15:10'
  repair:
  - file: facets/output-contracts/sms.md
    old: Give the time if the note has one.
    new: Give the time if the note has one, converted to the 24-hour clock (1 pm becomes 13:00), without am or pm.
  validated:
    ok: true
    level: full
    note: Each case behaved as labelled in 3 of 3 direct samples and 3 of 3 through pytest, with the fault and with the repair.
