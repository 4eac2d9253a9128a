use tollpost_events::{
    ClientId,
    client::{self, Client, ClientEvent::*, Metadata},
};

use crate::given::*;

fn client_id() -> ClientId {
    "abc".into()
}

fn named(name: &str) -> Metadata {
    Metadata { name: Some(name.into()), redirect_uris: vec!["https://a.example/back".into()] }
}

fn admitted() -> Client {
    Client::new(&client_id(), &named("Notes"))
}

#[test]
fn a_client_is_admitted_once() {
    let known = admitted();
    let admit = |known| client::admit(known, &client_id(), &named("Notes")).events;
    assert_eq!(admit(None), [ClientAdmitted { client_id: client_id(), metadata: named("Notes") }]);
    assert_eq!(admit(Some(&known)), []);
}

#[test]
fn other_metadata_is_recorded_and_lifts_no_block() {
    let mut known = admitted().after(ClientBlocked { client_id: client_id() });
    known.run(|known| client::admit(Some(known), &client_id(), &named("Tasks")));
    assert_eq!(known.metadata, named("Tasks"));
    assert!(known.blocked);
}

#[test]
fn blocking_and_unblocking_are_each_recorded_once() {
    let mut client = admitted();
    client.run(Client::block);
    client.run(Client::block);
    assert_eq!((client.blocked, client.version), (true, 2));
    client.run(Client::unblock);
    client.run(Client::unblock);
    assert_eq!((client.blocked, client.version), (false, 3));
}

#[test]
fn a_clients_key_is_the_first_half_of_the_sha_256_of_its_id() {
    assert_eq!(client_id().key().to_string(), "ba7816bf-8f01-cfea-4141-40de5dae2223");
}

#[test]
fn a_clients_id_is_shown_as_it_was_given() {
    let url = "https://a.example/Client.json";
    assert_eq!(ClientId::from(url).to_string(), url);
}
